import { sandboxCases } from '../workspace/sandbox-cases.js';

sandboxCases('bubblewrap');
sandboxCases('virtualShell');
