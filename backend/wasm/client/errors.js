/** @import * as Api from "./index.js" */

/** @implements {Api.LatheError} */
export class LatheError extends Error {
  name = "LatheError";

  /**
   * @param {Api.ErrorKind} kind
   * @param {string} message
   * @param {{status?: number, cause?: unknown}} details
   */
  constructor(kind, message, details = {}) {
    super(message, details);
    this.kind = kind;
    this.status = details.status;
  }
}

export const invalid = (message) => new LatheError("invalid", message);
