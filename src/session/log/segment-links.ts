import { z } from 'zod';
/** Points to the nth sealed segment of a log, which holds the entries from `from` up to but not including `to`. */
export interface SegmentLink {
  readonly n: number;
  readonly from: number;
  readonly to: number;
  readonly hash: string;
}

/**
 * Adds a segment to a log's links. Only the segments whose number is a binary prefix of the newest one's are kept (for
 * 13: 8, 12 and 13), and each segment stores the links that preceded it. So a log of n segments carries log n links,
 * and any entry is log n reads away.
 */
export function withSegment(links: readonly SegmentLink[], hash: string, to: number): SegmentLink[] {
  const n = (links.at(-1)?.n ?? 0) + 1;
  return [...links.filter((link) => link.n <= (n & (n - 1))), { n, from: sealedLength(links), to, hash }];
}

export function sealedLength(links: readonly SegmentLink[]): number {
  return links.at(-1)?.to ?? 0;
}

/** The second argument of a segment's workflow is its bytes. This is the first. */
export const segmentOwner = z.object({
  v: z.literal(1),
  session: z.string(),
  nonce: z.string(),
  checkMs: z.number().positive(),
});
export type SegmentOwner = z.infer<typeof segmentOwner>;
