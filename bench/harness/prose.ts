import { at, range } from './lists.js';
import { draws, pick } from './random.js';

const COMMON = 'the of and to a in is that it for was on with as be at by this not are from or have an they'.split(' ');
const ONSETS = 'b c d f g h l m n p r s t v w br ch cl gr pl sh st th tr'.split(' ');
const RHYMES = 'a e i o u an ar ed el en er es ic in ing ion is it ol on or ou um ure'.split(' ');
const GAPS = [...range(30).map(() => ' '), ', ', ', ', '. ', '. ', '.\n'];

const VOCABULARY = [
  ...COMMON,
  ...range(8_000).map((rank) => {
    const syllables = draws(`word ${rank}`, 1 + Math.floor(Math.log10(rank + 1) * 0.6));
    return syllables.map((chance) => pick(ONSETS, chance) + pick(RHYMES, (chance * ONSETS.length) % 1)).join('');
  }),
];

/** ASCII sentences of made-up words whose frequencies follow Zipf's law, as those of a real language do. */
export function prose(key: string, bytes: number): string {
  let text = '';
  let opensSentence = true;
  for (const chance of draws(key, Math.ceil(bytes / 2))) {
    const word = at(VOCABULARY, Math.floor(VOCABULARY.length ** chance) - 1);
    const gap = pick(GAPS, (chance * 2 ** 20) % 1);
    text += (opensSentence ? word.charAt(0).toUpperCase() + word.slice(1) : word) + gap;
    opensSentence = gap.startsWith('.');
    if (text.length >= bytes) break;
  }
  return text.slice(0, bytes);
}
