// Sends one file. The browser streams it from disk, so no script ever holds its bytes.

self.onmessage = ({ data: { url, authorization, file } }) => {
  const transfer = new XMLHttpRequest();
  transfer.open("POST", url);
  transfer.setRequestHeader("Authorization", authorization);
  transfer.setRequestHeader("Content-Type", "application/octet-stream");
  transfer.upload.onprogress = ({ loaded }) => self.postMessage({ loaded });
  transfer.onloadend = () =>
    self.postMessage({ status: transfer.status, body: transfer.responseText });
  transfer.send(file);
};
