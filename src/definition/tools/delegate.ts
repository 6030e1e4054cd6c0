import { z } from 'zod';
import type { ToolDescription } from '../../messages/inference.js';
import { jsonSchemaOf } from '../schema.js';

export const delegateInput = z.object({
  task: z.string().min(1).describe('The whole task. The delegate sees nothing else of this conversation.'),
});

export function delegateTool({ name, description = '' }: { name: string; description?: string }): ToolDescription {
  return Object.freeze({ name, description, inputSchema: jsonSchemaOf(delegateInput) });
}
