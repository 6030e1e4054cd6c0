import { readdirSync, readFileSync } from 'node:fs';

/** The processes that have this text in their environment. */
export function processesOf(mark: string): number[] {
  return readdirSync('/proc')
    .filter((pid) => {
      try {
        return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/environ`, 'latin1').includes(mark);
      } catch {
        return false;
      }
    })
    .map(Number);
}
