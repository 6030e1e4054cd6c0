export { scriptedClient, type ScriptedTurn } from './scripted-client.js';
