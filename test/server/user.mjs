// A command that uses the embedded server until its input ends. Like a draining worker, it outlives Ctrl-C.
import { once } from 'node:events';
import { openEmbeddedServer } from '../../dist/src/server/embedded.js';

process.on('SIGINT', () => console.log('"draining"'));
try {
  const { address, uiUrl, release } = await openEmbeddedServer({ directory: process.argv[2] });
  console.log(JSON.stringify({ address, uiUrl }));
  await once(process.stdin.resume(), 'end');
  await release();
} catch ({ code, message }) {
  console.log(JSON.stringify({ code, message }));
}
