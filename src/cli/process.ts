import { EXIT, explain, type ExitCode } from './exit.js';
import { flushed, note, outputClosed, watchOutput } from './render/terminal.js';

/** Runs a command. If it throws, this tells the person why and returns the exit code for that error. */
export async function reportingErrors(command: () => Promise<ExitCode>): Promise<ExitCode> {
  try {
    const code = await command();
    await flushed();
    if (code === EXIT.ok) outputClosed.throwIfAborted();
    return code;
  } catch (error) {
    if (error === outputClosed.reason && (error as NodeJS.ErrnoException).code === 'EPIPE') return EXIT.ok;
    const { message, code } = explain(error);
    note(`longloop: ${message}`, 'red');
    return code;
  }
}

/** Runs a command and then ends the process, which a loop file's connections or timers might otherwise keep alive. */
export async function runAsProcess(command: () => Promise<ExitCode>): Promise<never> {
  watchOutput();
  const code = await command();
  await Promise.all([flushed(), flushed(process.stderr)]);
  process.exit(code);
}
