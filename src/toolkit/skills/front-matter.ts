import { parseDocument } from 'yaml';
import { z } from 'zod';
import { SKILL_NAME } from '../../definition/fields.js';
import { issuesText } from '../../messages/text.js';

const PARTS = /^\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$(.*)/msy;
/** A key at the left margin, the rest of its line, and the lines that continue it: indented, blank or parts of a list. */
const FIELD = /^(\w[\w .-]*):(?=\s)(.*(?:\n(?:[ \t\]}].*|-(?=\s).*|(?=\n)))*)/gm;
const UNCLOSED_QUOTE = /^(?:"[^"]*|'[^']*)$/;
/** The specification allows 1,024 characters, and published skills pass that. */
const DESCRIPTION_CHARACTERS = 4_096;

const required = { error: 'is required, and must be text' };
const fields = z.object(
  {
    name: z.string('must be text').optional(),
    description: z.string(required).trim().min(1, 'must not be empty').max(DESCRIPTION_CHARACTERS),
    'disable-model-invocation': z.unknown().optional(),
  },
  { error: 'expected lines such as "name: ..." and "description: ..."' },
);

export interface SkillFile {
  readonly name: string;
  /** On one line. */
  readonly description: string;
  /** Its author has said that a model must not load it by itself. */
  readonly isForPeople: boolean;
  readonly body: string;
}

function parse(yaml: string): ReturnType<typeof parseDocument> {
  return parseDocument(yaml, { schema: 'failsafe', logLevel: 'silent' });
}

/** People write prose, in which YAML would take ": " for a mapping, " #" for a comment and "[Beta]" for a list. */
function isProse(value: string): boolean {
  if (!/^["'|>[{]/.test(value)) return true;
  return !/^[|>]/.test(value) && !UNCLOSED_QUOTE.test(value) && parse(value).errors.length > 0;
}

/** Quotes a description that is prose, and leaves out the keys that we have no use for. Each line keeps its number. */
function tidied(yaml: string): string {
  return yaml.replace(/^#.*/gm, '').replace(FIELD, (field, key: string, value: string) => {
    const blankLines = field.replace(/[^\n]/g, '');
    if (!Object.hasOwn(fields.shape, key.trim())) return blankLines;
    const text = value.trim();
    return key.trim() === 'description' && isProse(text) ? `${key}: ${JSON.stringify(text)}${blankLines}` : field;
  });
}

/** Parses the text of a SKILL.md whose lines end in LF, or throws an error that gives the cause. Its name defaults to its folder's. */
export function parseSkillFile(text: string, folderName: string): SkillFile {
  PARTS.lastIndex = 0;
  const [, yaml, body = ''] = PARTS.exec(text) ?? [];
  if (yaml === undefined) throw new Error('it must begin with front matter between two lines of "---"');
  // The first line stands for the "---", so that an error has the file's own line number.
  const document = parse(`\n${tidied(yaml)}`);
  const [error] = document.errors;
  if (error) throw new Error(`its front matter is not valid YAML: ${error.message.replace(/:?\n.*/s, '')}`);
  const parsed = fields.safeParse(document.toJS() ?? {});
  if (!parsed.success) throw new Error(issuesText(parsed.error));
  const { name = folderName, description, 'disable-model-invocation': disabled } = parsed.data;
  if (!SKILL_NAME.test(name))
    throw new Error('name: must be at most 64 letters, digits and hyphens, as in "pdf-forms"');
  const isForPeople = typeof disabled === 'string' && /^(true|yes)$/i.test(disabled);
  return { name, description: description.replace(/\s+/g, ' ').toWellFormed(), isForPeople, body: body.trim() };
}
