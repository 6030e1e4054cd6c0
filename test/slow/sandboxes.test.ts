import { sandboxCases } from '../workspace/sandbox-cases.js';

sandboxCases('virtualShell');
