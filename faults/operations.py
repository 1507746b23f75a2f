"""What is interrupted. Each `run` says what it was promised, and `check` holds the store to it."""

import hashlib
import shutil
from datetime import timedelta
from typing import Any

from faults.scene import DATA, EXPIRED, ORPHAN, SECRET, SECRET_FILE, SECRET_NAME, Scene
from tests.samples import logged, picture, traces
from turnlog import Store, disk
from turnlog.replay.bundles.bundle_audit import sound_bundle
from turnlog.session.receipts import Receipt
from turnlog.session.resumable import Resumable, Resumables

Promised = dict[str, list[Any]]
"""The values that were acknowledged, by kind."""


class Operation:
    session = "s"
    """The one that must take the next message."""

    def prepare(self, scene: Scene) -> None:
        """Before any fault. It opens no store."""

    def run(self, scene: Scene) -> None:
        raise NotImplementedError

    def check(self, scene: Scene, promised: Promised) -> None:
        """Beyond what every operation is checked for."""


class Create(Operation):
    def prepare(self, scene):
        shutil.rmtree(scene.home)
        (scene.folder / "kept.checkpoint").unlink()

    def run(self, scene):
        scene.store.session("s").configure(model="m")
        scene.acknowledge("checkpoint", scene.store.checkpoint().text)
        scene.close()

    def check(self, scene, promised):
        Checkpoint().check(scene, promised)


class Turn(Operation):
    def run(self, scene):
        scene.talk("s", "@search")


class Extraction(Operation):
    def run(self, scene):
        scene.talk("s", "Another file.", scene.store.attach(b"row three\n", "more.txt"))


class Upload(Operation):
    def run(self, scene):
        scene.acknowledge("attach", scene.store.attach(picture("BMP"), "a.bmp").attachment_id)
        scene.acknowledge("stage", scene.store.session("s").stage(DATA, "a.bin").id)

    def check(self, scene, promised):
        assert all(map(scene.store.objects.is_sound, promised["attach"]))
        _cite(scene, promised["stage"])
        _cite(scene, [scene.store.session("s").stage(DATA, "a.bin").id])


class Tus(Operation):
    """The calls that the host's routes make."""

    def run(self, scene):
        upload = Resumables(scene.store.home).create("s", "a.bin", len(DATA), "")
        scene.acknowledge("tus", upload.id)
        scene.acknowledge("stage", self._send(scene, upload))

    def check(self, scene, promised):
        uploads = Resumables(scene.home)
        _cite(scene, promised["stage"])
        for upload in (uploads.find("s", found) for found in promised["tus"]):
            assert uploads.offset(upload) >= max(promised["tus part"], default=0)
            _cite(scene, [upload.done.receipt if upload.done else self._send(scene, upload)])

    def _send(self, scene: Scene, upload: Resumable) -> str:
        uploads, session = Resumables(scene.home), scene.store.session("s")
        while (offset := uploads.offset(upload)) < upload.length:
            with uploads.held(upload):
                uploads.append(upload, offset, [DATA[offset : offset + 25_000]])
            scene.acknowledge("tus part", uploads.offset(upload))
        with uploads.held(upload):
            return uploads.finish(upload, session).done.receipt


class TusAfterCrash(Tus):
    """A host was killed after it wrote the last byte, and before it synced."""

    def _send(self, scene, upload):
        data = Resumables(scene.home).whole(upload).path
        with disk.writing(scene.home), data.open("ab") as file:
            file.write(DATA[file.tell() :])
        return super()._send(scene, upload)


class Compaction(Operation):
    def run(self, scene):
        session = scene.store.session("s")
        scene.agent.command(session, "/compact")
        scene.agent.resume_sync(session)
        scene.acknowledge("compaction")

    def check(self, scene, promised):
        if promised["compaction"]:
            assert logged(scene.store.session("s"), "context/compacted")


class Import(Operation):
    session = "imported"

    def run(self, scene):
        scene.store.import_bundle(scene.folder / "in.turnlog")
        scene.acknowledge("import")

    def check(self, scene, promised):
        there = "imported" in _names(scene.store)
        assert there or not promised["import"]
        again = scene.store.import_bundle(scene.folder / "in.turnlog")
        assert (again.events == 0) == there, "it was neither all nor nothing"


class EraseSession(Operation):
    session = "secret"
    files: tuple[str, ...] = ()

    def run(self, scene):
        scene.store.erase("secret", files=self.files or None)
        scene.acknowledge("erase")

    def check(self, scene, promised):
        if not scene.verify().erased:
            assert not promised["erase"]
            assert SECRET_FILE in scene.store.request("secret", 2).body
            self.run(scene)
        assert (found := traces(scene.home, SECRET, SECRET_FILE)) == [], f"traces in {found}"


class EraseFile(EraseSession):
    files = (SECRET_NAME,)


class Collect(Operation):
    def run(self, scene):
        scene.store.gc(min_age=timedelta())
        scene.acknowledge("gc")

    def check(self, scene, promised):
        if not promised["gc"]:
            self.run(scene)
        assert [scene.store.objects.size(_id(data)) for data in (ORPHAN, EXPIRED)] == [None, None]


class Checkpoint(Operation):
    def run(self, scene):
        scene.store.session("new")
        scene.acknowledge("checkpoint", scene.store.checkpoint().text)

    def check(self, scene, promised):
        later = scene.store.checkpoint()
        for text in [*promised["checkpoint"], later.text]:
            assert scene.store.verify(checkpoint=text, key=later.key).ok


class Export(Operation):
    def run(self, scene):
        scene.store.export("s", scene.folder / "out.turnlog")
        scene.acknowledge("export")

    def check(self, scene, promised):
        if not (promised["export"] or (scene.folder / "out.turnlog").exists()):
            self.run(scene)
        with sound_bundle(scene.folder / "out.turnlog", None, lambda *_: None) as sound:
            assert sound.report.ok


class Backup(Operation):
    def run(self, scene):
        scene.store.backup(scene.folder / "copy")
        scene.acknowledge("backup")

    def check(self, scene, promised):
        """One that was cut short must not look like a store."""
        if promised["backup"] or (scene.folder / "copy" / "log.sqlite3").exists():
            with Store(scene.folder / "copy", create=False) as copy:
                scene.verify(copy)


OPERATIONS = {
    "create": Create(),
    "turn": Turn(),
    "extraction": Extraction(),
    "upload": Upload(),
    "tus": Tus(),
    "tus-after-crash": TusAfterCrash(),
    "compaction": Compaction(),
    "import": Import(),
    "erase-session": EraseSession(),
    "erase-file": EraseFile(),
    "gc": Collect(),
    "checkpoint": Checkpoint(),
    "export": Export(),
    "backup": Backup(),
}


def chosen(only: str) -> list[str]:
    names = only.split(",") if only else [*OPERATIONS]
    if unknown := set(names) - OPERATIONS.keys():
        raise SystemExit(f"No operation {', '.join(unknown)}. Choose from: {', '.join(OPERATIONS)}")
    return names


def _cite(scene: Scene, receipts: list[str]) -> None:
    """Each must still stand for `DATA`."""
    for receipt in receipts:
        [block] = scene.store.session("s").compose("", [Receipt(receipt)]).attachments
        assert scene.store.objects.read(block.attachment_id) == DATA


def _id(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _names(store: Store) -> list[str]:
    return [info.name for info in store.sessions()]
