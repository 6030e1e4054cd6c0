import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Citation } from '../../messages/inference.js';
import type { TurnDraft } from '../pipeline/draft.js';
import { lenient } from '../pipeline/json.js';

const label = lenient(z.string());
const index = lenient(z.int().nonnegative());

const source = z.object({ uri: label, sourceUri: label, title: label, text: label });
const segment = z.object({ startIndex: index, endIndex: index, text: label });
const sourceChunk = z.object({
  web: lenient(source),
  retrievedContext: lenient(source),
  maps: lenient(source),
  image: lenient(source),
});
const support = z.object({ segment: lenient(segment), groundingChunkIndices: lenient(z.array(z.number())) });
const queries = lenient(z.array(z.string()));
const recitation = z.object({ uri: label, title: label, startIndex: index, endIndex: index });
const recitations = lenient(z.array(recitation));

/** The fields of a candidate that name its sources. */
export const groundingFields = z.object({
  groundingMetadata: lenient(
    z.object({
      groundingChunks: lenient(z.array(sourceChunk)),
      groundingSupports: lenient(z.array(support)),
      webSearchQueries: queries,
      imageSearchQueries: queries,
    }),
  ),
  // Vertex AI calls the list `citations`, and the Gemini API `citationSources`.
  citationMetadata: lenient(z.object({ citations: recitations, citationSources: recitations })),
});

/** Collects the sources of one response: what a search found, and what the model quotes from memory. */
export class Grounding {
  readonly #chunks: z.infer<typeof sourceChunk>[] = [];
  readonly #supports: z.infer<typeof support>[] = [];
  readonly #recitations: z.infer<typeof recitation>[] = [];
  readonly #queries = new Set<string>();

  add({ groundingMetadata, citationMetadata }: z.infer<typeof groundingFields>): void {
    extend(this.#chunks, groundingMetadata?.groundingChunks);
    extend(this.#supports, groundingMetadata?.groundingSupports);
    extend(this.#recitations, citationMetadata?.citations ?? citationMetadata?.citationSources);
    const { webSearchQueries = [], imageSearchQueries = [] } = groundingMetadata ?? {};
    for (const query of [...webSearchQueries, ...imageSearchQueries]) if (query !== '') this.#queries.add(query);
  }

  /** Counts the uses of hosted tools that have a fee. */
  uses(): Record<string, number> {
    const has = (kind: 'web' | 'maps'): number => Number(this.#chunks.some((chunk) => chunk[kind]));
    return { web_searches: Math.max(this.#queries.size, has('web')), maps: has('maps') };
  }

  /** Gives one citation for each pair of a span and a source, and one with no span for each source left over. */
  citeAll(draft: TurnDraft): void {
    const sources = this.#chunks.map(({ web, retrievedContext, maps, image }): Citation | undefined => {
      const found = web ?? retrievedContext ?? maps ?? image;
      return found && { url: found.uri ?? found.sourceUri, title: found.title, quote: found.text };
    });
    const uncited = new Set(sources);
    for (const { segment: span = {}, groundingChunkIndices = [] } of this.#supports) {
      for (const cited of groundingChunkIndices.map((at) => sources[at])) {
        if (cited) draft.cite({ ...cited, ...spanOf(span, draft.text) });
        uncited.delete(cited);
      }
    }
    for (const other of uncited) if (other) draft.cite(other);
    for (const { uri, title, ...span } of this.#recitations) {
      if (uri ?? title) draft.cite({ url: uri, title, ...spanOf(span, draft.text) });
    }
  }
}

/** A later chunk of the stream either repeats a list from its start, or holds only the new items. */
function extend<T>(list: T[], given: readonly T[] = []): void {
  const repeats = list.every((item, at) => isDeepStrictEqual(item, given[at]));
  list.push(...given.slice(repeats ? list.length : 0));
}

/** Google counts bytes from the start of one part. If that does not lead to the segment's own text, it is searched for. */
function spanOf({ startIndex = 0, endIndex = 0, text }: z.infer<typeof segment>, whole: string): Citation {
  const bytes = Buffer.from(whole);
  const [start, end] = [startIndex, endIndex].map((count) => bytes.toString('utf8', 0, count).length);
  if (text === undefined || whole.slice(start, end) === text) return { start, end };
  const found = whole.indexOf(text);
  return found < 0 ? {} : { start: found, end: found + text.length };
}
