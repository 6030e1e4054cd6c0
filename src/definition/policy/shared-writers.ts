import { quoted } from '../fields.js';
import type { Definition } from '../loop/loop.js';
import { entriesOf, toolsOf } from '../tools/tool-entry.js';
import { approvalClass } from '../tools/tool.js';

function loopsBelow({ delegates }: Definition): Definition[] {
  return delegates.flatMap(({ definition }) => [definition, ...loopsBelow(definition)]);
}

/**
 * Says where a cap that a loop keeps in its state could be passed by delegating. A delegate has a state of its own, so its
 * calls of the same tool would never count toward the cap that a check or an approval predicate reads.
 */
export function sharedWriterProblems(definition: Definition): string[] {
  if (definition.allowSharedWriters) return [];
  const checksCalls = definition.checks?.some(({ on }) => on === 'call') ?? false;
  const capped = toolsOf(entriesOf(definition)).filter(
    (tool) => tool.writesState && (checksCalls || approvalClass(tool) === 'conditional'),
  );
  const problems = loopsBelow(definition).flatMap((delegate) => {
    const shared = toolsOf(entriesOf(delegate)).filter(({ name }) => capped.some((tool) => tool.name === name));
    if (shared.length === 0) return [];
    return (
      `delegates: ${quoted([delegate.name])} also has ${quoted(shared.map(({ name }) => name))}, whose calls there would not ` +
      "count in this loop's state, so delegating would pass any cap that a check or an approval keeps in it. " +
      'Give the tool to one loop only, or if there is no such cap, accept this with allowSharedWriters: true'
    );
  });
  return [...new Set(problems)];
}
