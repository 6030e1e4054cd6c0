// Imports a module, and prints the scripts that V8 has parsed and the native modules that Node has opened.
import { Session } from 'node:inspector';
import { createRequire } from 'node:module';

await import(process.argv[2]);

const inspector = new Session();
inspector.connect();
const files = Object.keys(createRequire(import.meta.url).cache);
inspector.on('Debugger.scriptParsed', ({ params }) => files.push(params.url));
inspector.post('Debugger.enable');
inspector.disconnect();
console.log(files.join('\n'));
