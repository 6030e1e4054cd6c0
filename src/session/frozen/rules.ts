// FROZEN. This folder holds the texts, numbers and ids that decide what a live session does or logs when its history is
// replayed. Editing a released value breaks those sessions; docs/architecture.md says how to change what the workflow does.

/** The version of today's rules. Runs that began under 1 (0.1.0) or 2 (0.2.0) are replayed by `workflows/legacy`. */
export const RULES = 3;

/** The id of the marker by which a run's history records the version of its rules. */
export const RULES_MARKER = `longloop-rules-${RULES}`;

/** Gives the version that a marker names, if it is such a marker. */
export function rulesInMarker(id: string): number | undefined {
  const version = /^longloop-rules-(\d+)$/.exec(id)?.[1];
  return version === undefined ? undefined : Number(version);
}
