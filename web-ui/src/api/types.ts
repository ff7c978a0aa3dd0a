/** Short names for the types that `npm run types` generates from the OpenAPI document. */

import type { components } from "./schema";

type Schemas = components["schemas"];

export type AuditEntry = Schemas["AuditEntry"];
export type Backlog = Schemas["Backlog"];
export type Column = Schemas["Column"];
export type Compatibility = Schemas["Compatibility"];
export type Diagnostic = Schemas["Diagnostic"];
export type EventKind = Schemas["EventKind"];
export type GuestFunction = Schemas["Function"];
export type LogEntry = Schemas["LogEntry"];
export type LogLevel = Schemas["LogLevel"];
export type ListedTable = Schemas["ListedTable"];
export type Module = Schemas["Module"];
export type NamedTable = Schemas["NamedTable"];
export type Plan = Schemas["Description"];
export type Preview = Schemas["Preview"];
export type Problem = Schemas["Problem"];
export type Progress = Schemas["Progress"];
export type Query = Schemas["Query"];
export type QueryDetail = Schemas["QueryDetail"];
export type QueryState = Schemas["QueryState"];
export type Role = Schemas["Role"];
export type Rows = Schemas["Rows"];
export type ServerInfo = Schemas["ServerInfo"];
export type SinkRows = Schemas["SinkRows"];
export type SqlTable = Schemas["Table"];
export type Stream = Schemas["Stream"];
export type StreamRows = Schemas["StreamRows"];
export type Validation = Schemas["Validation"];
export type WorkerQuery = Schemas["WorkerQuery"];
export type WorkerStatus = Schemas["WorkerStatus"];
