import { join, posix, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { fittedSkill, USE_SKILL } from '../../context/loaded.js';
import { invalidDefinition, quoted, sortedByName } from '../../definition/fields.js';
import { MAIN_FILE } from '../../definition/tools/skill-set.js';
import { toolSet, type Skill, type ToolSet } from '../../definition/tools/tool-set.js';
import { defineTool } from '../../definition/tools/tool.js';
import { errorText } from '../../messages/text.js';
import { page } from '../page.js';
import { mainFilesIn, plainText, readSkill } from './folders.js';
import { present } from '../../session/present.js';

const MOST_SKILLS = 200;

const input = z.object({
  name: z.string().describe('The name of the skill'),
  file: z.string().optional().describe("The path of one of the skill's files, to read that instead"),
  from: z.int().nonnegative().optional().describe('With file: the character to read from'),
});

function foundIn(dir: unknown): [folder: string, file: string][] {
  const given = dir instanceof URL ? fileURLToPath(dir) : dir;
  if (typeof given !== 'string' || given.trim() === '')
    throw invalidDefinition('skills', ['give the path of a folder']);
  const folder = resolve(given);
  try {
    const found = mainFilesIn(folder);
    if (found.length === 0) throw new Error('no folder there has a SKILL.md');
    return found;
  } catch (error) {
    throw invalidDefinition(`skills in ${folder}`, [errorText(error)]);
  }
}

function readAll(dirs: readonly unknown[]): Skill[] {
  const paths = new Map<string, string>();
  const all = dirs.flatMap(foundIn).flatMap(([folder, main]) => {
    const skill = readSkill(folder, main);
    if (!skill) return [];
    const [path, other] = [join(folder, main), paths.get(skill.name)];
    if (other) throw invalidDefinition(`skill ${path}`, [`its name ${quoted([skill.name])} is also that of ${other}`]);
    paths.set(skill.name, path);
    return [skill];
  });
  if (all.length === 0) throw invalidDefinition('skills', ['each of them has disable-model-invocation']);
  if (all.length > MOST_SKILLS)
    throw invalidDefinition('skills', [`there are ${all.length}, and the limit is ${MOST_SKILLS}`]);
  return sortedByName(all);
}

function readFile({ name, files }: Skill, file: string, from: number, resultBytes: number): string {
  const path = posix.normalize(file).replace(`/skills/${name}/`, '');
  const found = MAIN_FILE.test(path) ? [...files].find(([one]) => MAIN_FILE.test(one))?.[1] : files.get(path);
  if (!found) throw new Error(`The skill has no file ${quoted([file])}. Load the skill to see which it has.`);
  const text = plainText(found.bytes);
  if (text === undefined) throw new Error(`${quoted([path])} is not a text file.`);
  return page(path, text, from, resultBytes, (to) => `${USE_SKILL}(${JSON.stringify({ name, file: path, from: to })})`);
}

/**
 * Reads the skills in one or more folders, in the Agent Skills format, and gives the tool `use_skill`. Throws
 * `invalid_definition`, with the path and the cause, if one is broken.
 */
export function skills(dir: string | URL, ...more: readonly (string | URL)[]): ToolSet {
  const all = readAll([dir, ...more]);
  const tool = defineTool({
    name: USE_SKILL,
    description:
      "Load a skill: instructions for one kind of task. When a task fits a skill's description, load it before you " +
      'begin, and follow it from then on. The skills are:',
    input,
    idempotent: true,
    run({ name, file, from = 0 }, { modeFacts }) {
      const skill = all.find((one) => one.name === name);
      if (!skill)
        throw new Error(`There is no skill ${quoted([name])}. There are: ${quoted(all.map((one) => one.name))}.`);
      const { resultBytes } = present(modeFacts, 'mode')();
      return file ? readFile(skill, file, from, resultBytes) : fittedSkill(name, skill.text, resultBytes);
    },
  });
  return toolSet({ runnables: [tool.runnable], skills: all });
}
