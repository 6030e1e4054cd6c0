import { KB } from '../frozen/thresholds.js';

// Limits that clients and activities enforce. Replay does not depend on them; those that it does are in frozen/.

/** The largest message, tool result or turn. */
export const MESSAGE_BYTES = 32 * KB * KB;
/** Uncompressed bytes in one segment, which keeps it under the server's 512 KB payload warning. */
export const SEGMENT_BYTES = 480 * KB;
/** One page of the unsealed log. */
export const PAGE_BYTES = 512 * KB;
export const BRIEFING_BYTES = 32 * KB;
export const SUMMARY_BYTES = 64 * KB;
/** The policy texts of one entry, as JSON. They are inline, so that a start needs no segment. Skills double it. */
export const POLICY_TEXT_BYTES = 128 * KB;
