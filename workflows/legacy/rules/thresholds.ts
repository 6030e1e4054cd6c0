export const REMEMBERED_MESSAGES = 1_000;
export const REMEMBERED_DECISIONS = 500;
/** The calls that were given up and whose results are still accepted. */
export const REMEMBERED_UNKNOWN_CALLS = 400;
