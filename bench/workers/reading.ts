import { z } from 'zod';
import { prose } from '../harness/prose.js';

// The job that longloop and the peer both do: read numbered pages, one a step.

export const PAGE_BYTES = 4_096;
export const SYSTEM = 'You read the pages that you are asked to read, one at a time.';
export const TOOL_DESCRIPTION = 'Read one page.';
export const ANSWER = 'I have read them all.';

export const readInput = z.object({ page: z.int(), last: z.int() });
export type Read = z.infer<typeof readInput>;

export function pageText(page: number): string {
  return prose(`page ${page}`, PAGE_BYTES);
}

export function task(pages: number, first = 1): string {
  return `Read pages ${first} to ${first + pages - 1}.`;
}

export function firstRead(message: string): Read {
  const [page, last] = message.match(/\d+/g)?.map(Number) ?? [];
  return readInput.parse({ page, last });
}

/** It needs only the latest call, which compaction keeps. Undefined after the last page. */
export function nextRead({ page, last }: Read): Read | undefined {
  return page < last ? { page: page + 1, last } : undefined;
}
