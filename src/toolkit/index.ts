export { memoryTools, type MemoryToolsOptions } from './memory-tools.js';
export { recall } from './recall.js';
export { skills } from './skills/skills.js';
