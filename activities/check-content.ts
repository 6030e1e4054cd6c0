import { attachmentsIn, checkedAttachment } from '../src/context/checked-files.js';
import type { CheckSubjects } from '../src/definition/policy/check.js';
import type { Checked, CheckSetting } from '../src/definition/policy/run-checks.js';
import type { Content } from '../src/messages/values.js';
import type { FileChange } from '../src/session/log/entries.js';
import type { CheckKind, Finding } from '../src/session/state/pin.js';

export type Attempt = Pick<CheckSetting, 'idempotencyKey' | 'signal' | 'beside'>;

/** What this file needs of `Checks`. */
export interface Runner {
  has(...kinds: CheckKind[]): boolean;
  run<On extends CheckKind>(on: On, subject: CheckSubjects[On], attempt: Attempt): Promise<Checked<CheckSubjects[On]>>;
}

/** Runs the checks of several loops as one list. */
export function together(all: readonly Runner[]): Runner {
  return {
    has: (...kinds) => all.some((checks) => checks.has(...kinds)),
    async run(on, subject, attempt) {
      let checked: Checked<typeof subject> = { subject, findings: [] };
      for (const checks of all) {
        const next = await checks.run(on, checked.subject, attempt);
        checked = { ...next, findings: [...checked.findings, ...next.findings] };
        if (checked.objection) break;
      }
      return checked;
    },
  };
}

export interface CheckedContent {
  /** The replacement of the text, if there is one. */
  readonly text?: string;
  readonly files?: readonly FileChange[];
  readonly findings: readonly Finding[];
  readonly objection?: Finding;
}

/** Checks a message or a result: its text, with a list of its attachments, and then the name and the text of each. */
export async function checkContent<On extends 'message' | 'result'>(
  checks: Runner,
  on: On,
  subject: CheckSubjects[On],
  parts: readonly Content[],
  attempt: Attempt,
): Promise<CheckedContent> {
  if (!checks.has(on)) return { findings: [] };
  const attachments = attachmentsIn(parts).map(checkedAttachment);
  const main = await checks.run(on, { ...subject, ...(attachments.length > 0 && { attachments }) }, attempt);
  if (main.objection) return { findings: main.findings, objection: main.objection };

  const findings = [...main.findings];
  const files: FileChange[] = [];
  for (const [index, attachment] of attachments.entries()) {
    const change: { fileName?: string; text?: string } = {};
    for (const [field, source, text] of [
      ['fileName', 'attachmentName', attachment.name],
      ['text', 'attachment', attachment.text],
    ] as const) {
      if (!text) continue;
      const aside = { ...subject, text, source, attachments: [attachment] };
      const checked = await checks.run(on, aside, { ...attempt, beside: main.subject.text });
      findings.push(...checked.findings);
      if (checked.objection) return { findings, objection: checked.objection };
      if (checked.findings.length > 0) change[field] = checked.subject.text;
    }
    if (Object.keys(change).length > 0) files.push({ index, ...change });
  }
  return { findings, ...(main.findings.length > 0 && { text: main.subject.text }), ...(files.length > 0 && { files }) };
}
