/** Holds, as its input, the result of a tool that ended after its session had. Retention deletes it as it does the session. */
export function loopLateResult(): Promise<void> {
  return Promise.resolve();
}
