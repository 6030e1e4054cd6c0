import { randomUUID } from 'node:crypto';
import { chmodSync, lstatSync, readdirSync, renameSync, rmdirSync, unlinkSync } from 'node:fs';
import { onDisk } from './names.js';
import { Pace } from './pace.js';

/** A folder this far below the top is moved up before it is emptied, since a path may be only so long. */
const DEEP_BYTES = 400;

/** Removes whatever is at a raw path, with all that is below it. It follows no link, and no mode or depth stops it. */
export async function remove(top: string, pace = new Pace()): Promise<void> {
  const left = [top];
  const folders: string[] = [];
  for (let path = left.pop(); path !== undefined; path = left.pop()) {
    if (pace.isDue) await pace.rest();
    const stats = lstatSync(onDisk(path), { throwIfNoEntry: false });
    if (!stats?.isDirectory()) {
      if (stats) unlinkSync(onDisk(path));
      continue;
    }
    if ((stats.mode & 0o700) !== 0o700) chmodSync(onDisk(path), 0o700);
    const folder = path.length > top.length + DEEP_BYTES ? `${top}/${randomUUID()}` : path;
    if (folder !== path) renameSync(onDisk(path), onDisk(folder));
    folders.push(folder);
    for (const name of readdirSync(onDisk(folder), 'latin1')) left.push(`${folder}/${name}`);
  }
  for (const folder of folders.reverse()) {
    if (pace.isDue) await pace.rest();
    rmdirSync(onDisk(folder));
  }
}
