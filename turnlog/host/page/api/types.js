// The JSON of the API. A field that holds its default is left out.

/**
 * @typedef {{type: "text", text: string}} TextBlock
 * @typedef {{name: string, bytes: number, attachment_id: string}} Stored
 * @typedef {Stored & {type: "file"}} FileBlock
 * @typedef {Stored & {type: "image", width: number, height: number}} ImageBlock
 * @typedef {FileBlock | ImageBlock} Attachment
 * @typedef {{type: "tool_call", id: string, name: string, arguments?: string}} ToolCall
 * @typedef {{type: "inline", attachment_id: string, name?: string, media_type?: string}} Inline
 * @typedef {TextBlock | Attachment | ToolCall | Inline | {type: "provider"}} Block
 * @typedef {{role: string, blocks: Block[], call_id?: string, usage?: Usage}} Said
 * @typedef {{input?: number, output?: number, cached?: number}} Usage
 * @typedef {"queue" | "follow_up" | "steer"} Mode
 * @typedef {{id: string, blocks: Block[], mode?: Mode}} Submitted
 * @typedef {{objective: string, status?: string, rounds?: number}} Goal
 * @typedef {{blocks: Block[], call_id: string, outcome?: string}} ToolResult
 * @typedef {{code: string, message: string}} Failure
 * @typedef {{doing: string, done: number, total: number}} Step
 * @typedef {{since: string, by: string, reason: string}} Hold
 * @typedef {{receipt: string, block: Attachment}} Staged
 * @typedef {{name: string, help: string, accepts_attachments: boolean}} Command
 * @typedef {{version: string, commands: Command[], upload_concurrency: number}} Host
 */

/**
 * @typedef {object} Entry
 * @property {number} version
 * @property {string} time
 * @property {string} type
 * @property {number | null} [request]
 * @property {boolean} [erased]
 * @property {Said[]} [said]
 * @property {any} event Its fields depend on `type`, and a later release may add types.
 */

/**
 * @typedef {object} Reading
 * @property {[number, number]} place
 * @property {string} name
 * @property {string} attachment_id
 * @property {string} kind
 * @property {string} reader
 * @property {string} chosen_by
 * @property {[string, string][]} [passed]
 * @property {{bytes: number, cut?: boolean}} [text]
 * @property {boolean} [repeat]
 */

/**
 * @typedef {object} Standing
 * @property {number} version
 * @property {number} requests
 * @property {boolean} running
 * @property {boolean} is_child
 * @property {string | null} model
 * @property {boolean} plan
 * @property {Goal | null} goal
 * @property {Submitted[]} inbox
 * @property {ToolCall[]} approvals
 * @property {Reading[]} readings
 */

/**
 * @typedef {object} Listing
 * @property {string} name
 * @property {string} updated
 * @property {string | null} forked_from
 * @property {string | null} child_of
 * @property {boolean} held
 */

/**
 * @typedef {object} Diff
 * @property {number} earlier
 * @property {string} relation
 * @property {number} shared_bytes
 * @property {string | null} path
 * @property {string | null} before
 * @property {string | null} after
 * @property {{version: number, type: string, reason: string} | null} cause
 */

/**
 * @typedef {object} Report
 * @property {boolean} ok
 * @property {number} sessions
 * @property {Record<string, number>} passed
 * @property {{check: string, event: number | null, message: string}[]} failures
 * @property {string[]} skipped
 * @property {string[]} erased
 * @property {string[]} notes
 * @property {{size: number, key: string, established: boolean} | null} signature
 */

/**
 * @typedef {{name: string, why: string, whole: boolean}} Loser
 * @typedef {object} Erasure
 * @property {(Loser & {events: number[], requests: number[], kept_replies: number[]})[]} sessions
 * @property {{bytes: number, names: string[], kept_for: string[]}[]} objects
 * @property {string[]} kept
 */

/**
 * @typedef {object} Preview
 * @property {"image" | "pdf" | "table" | "text" | "none"} view
 * @property {string | null} [text]
 * @property {{name: string, rows: string[][]}[]} [sheets]
 * @property {boolean} [cut]
 * @property {string | null} [reason]
 */

export {};
