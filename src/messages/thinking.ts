const CLOSING_TAG = /<\/(?:think|thinking|thought|reasoning)>|\[\/THINK\]|◁\/think▷/;

/**
 * What follows the thinking that some servers leave in a model's text, or all the text if it has none. Only the closing
 * tag is looked for, since many chat templates put the opening one in the prompt.
 */
export function afterThinking(text: string): string {
  const found = CLOSING_TAG.exec(text);
  return found ? text.slice(found.index + found[0].length).trimStart() : text;
}
