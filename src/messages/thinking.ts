const OPENING_TAG = /^(?:<(?:think|thinking|thought|reasoning)>|\[THINK\]|◁think▷)/;
const CLOSING_TAG = /<\/(?:think|thinking|thought|reasoning)>|\[\/THINK\]|◁\/think▷/;

/**
 * What follows the thinking that some servers leave in a model's text, or all the text if it has none. The first block
 * needs no opening tag, since many chat templates put that in the prompt.
 */
export function afterThinking(text: string): string {
  let rest = text;
  for (let found = CLOSING_TAG.exec(rest); found; found = OPENING_TAG.test(rest) ? CLOSING_TAG.exec(rest) : null) {
    rest = rest.slice(found.index + found[0].length).trimStart();
  }
  return rest;
}
