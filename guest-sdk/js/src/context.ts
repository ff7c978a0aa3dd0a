/** A failure that may pass. The host backs off and sends the row, or the key, again. */
export class Retryable extends Error {
  override name = "Retryable";
}

/** The query and the batch in hand. */
export const context = {
  /** The same across restarts. */
  queryId: "",
  partition: 0,
  batchId: 0,
  /** Processing time. A batch that is run again has the same time. */
  time: new Date(0),
  /** `null` until the query has a watermark. */
  watermark: null as Date | null,
};
