import MiniSearch from 'minisearch';
import { stemmer } from 'stemmer';

/** Scripts that put no spaces between words. Each of their characters counts as one. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/gu;
const COMMON = new Set('a an and are as at be by for from i in is it me my of on or that the this to with'.split(' '));
/** Only the first words of a query count, since each one costs a pass over its matches. */
const QUERY_WORDS = 32;

/** A name such as `GitHub` or `getPage` is found both whole and by its parts. */
function wordsOf(text: string): string[] {
  const plain = text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f]/g, '')
    .replace(UNSPACED, ' $& ');
  return (plain.match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).flatMap((word) => {
    const parts = word.split(/(?<=\p{Ll})(?=\p{Lu})/u);
    return parts.length > 1 ? [word, ...parts] : parts;
  });
}

function termOf(word: string): string | null {
  const lower = word.toLowerCase();
  return COMMON.has(lower) ? null : stemmer(lower);
}

/** An empty index that ranks by BM25. `weights` names the fields of its documents, and says how much each counts. */
export function searchIndex<Document extends { readonly id: string | number }>(
  weights: Partial<Record<keyof Document & string, number>>,
): MiniSearch<Document> {
  return new MiniSearch<Document>({
    fields: Object.keys(weights),
    tokenize: wordsOf,
    processTerm: termOf,
    searchOptions: {
      boost: weights as Record<string, number>,
      tokenize: (query) => [...new Set(wordsOf(query))].slice(0, QUERY_WORDS),
      prefix: (term) => /^\p{L}{4,}$/u.test(term),
    },
  });
}
