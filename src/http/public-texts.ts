// Texts for a reader. They are apart from the errors, since `longloop/browser` has them too.

export const BLOCKED_TEXT = 'The session is blocked until an operator accepts a change to its loop. Nothing is lost.';
export const ENDED_TEXT = 'The session ended before it replied.';
