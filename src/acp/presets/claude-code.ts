import type { Harness } from '../../definition/loop/harness.js';
import { inputOf } from '../acp-agent.js';
import { HOME, type Recipe } from '../sandboxed.js';
import { fromPreset, type Choices, type PresetOptions } from './preset.js';

const FOLDER = `${HOME}/.claude`;
/** With these it would promise to wake later, when it has no process. */
const TIMERS = ['CronCreate', 'CronDelete', 'CronList', 'ScheduleWakeup'];

function recipe({ model, helper, hostedTools }: Choices): Recipe {
  const settings = {
    // It deletes older chats, and has no way to say never.
    cleanupPeriodDays: 36_500,
    permissions: {
      defaultMode: 'default',
      disableBypassPermissionsMode: 'disable',
      deny: [...TIMERS, ...(hostedTools.includes('web_search') ? [] : ['WebSearch'])],
    },
    disableAutoMode: 'disable',
    allowManagedPermissionRulesOnly: true,
    allowManagedHooksOnly: true,
    allowManagedMcpServersOnly: true,
    allowedMcpServers: [],
  };
  return {
    args: [],
    env: {
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
      DISABLE_TELEMETRY: '1',
      DISABLE_AUTOUPDATER: '1',
      // It writes its history as it goes, and not a moment later, when the step has been saved.
      CLAUDE_CODE_EAGER_FLUSH: '1',
      ...(model && {
        ANTHROPIC_MODEL: model,
        ANTHROPIC_DEFAULT_SONNET_MODEL: model,
        ANTHROPIC_DEFAULT_OPUS_MODEL: model,
      }),
      ...(helper && { ANTHROPIC_DEFAULT_HAIKU_MODEL: helper }),
    },
    files: {
      '/etc/claude-code/managed-settings.json': JSON.stringify(settings),
      [`${FOLDER}/settings.json`]: '{}',
      // Without the workspace's settings it would not read the workspace's instructions either.
      [`${FOLDER}/CLAUDE.md`]: '@/workspace/CLAUDE.md\n',
      ...Object.fromEntries(['agents', 'commands', 'skills'].map((name) => [`${FOLDER}/${name}/`, ''])),
    },
    meta: { claudeCode: { options: { settingSources: ['user'] } } },
  };
}

/** Runs Claude Code as a loop's client, through its ACP adapter. */
export function claudeCode(options: PresetOptions = {}): Harness {
  return fromPreset(
    'claudeCode',
    {
      name: 'claude-code',
      command: 'claude-agent-acp',
      npmPackage: '@agentclientprotocol/claude-agent-acp',
      provider: 'anthropic',
      helperModels: ['claude-haiku-4-5'],
      hasSystem: false,
      inputOf,
      recipe,
    },
    options,
  );
}
