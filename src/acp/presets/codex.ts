import type { Harness } from '../../definition/loop/harness.js';
import { WORKSPACE_PATH } from '../../workspace/sandboxes/child.js';
import { inputOf } from '../acp-agent.js';
import { GATEWAY_URL, HOME, type Recipe } from '../sandboxed.js';
import { fromPreset, type Choices, type PresetOptions } from './preset.js';

const FOLDER = `${HOME}/.codex`;
const PROVIDER = { name: 'gateway', wire_api: 'responses', env_key: 'OPENAI_API_KEY' };

/** A JSON string or boolean is also a TOML one. */
function toml(settings: Readonly<Record<string, string | boolean>>): string {
  return Object.entries(settings)
    .map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`)
    .join('');
}

function recipe({ model, hostedTools }: Choices): Recipe {
  const managed = {
    ...(model && { model }),
    check_for_update_on_startup: false,
    web_search: hostedTools.includes('web_search') ? 'live' : 'disabled',
    'analytics.enabled': false,
    'feedback.enabled': false,
    'features.plugins': false,
    'features.apps': false,
    'features.hooks': false,
    // With a goal it would start turns of its own.
    'features.goals': false,
    'features.image_generation': hostedTools.includes('image_generation'),
    // The adapter trusts every workspace, and so its settings and rules. Only a managed file outranks it.
    [`projects."${WORKSPACE_PATH}".trust_level`]: 'untrusted',
  };
  const provider = Object.entries(PROVIDER).map(([key, value]) => [`model_providers.gateway.${key}`, value] as const);
  return {
    args: [],
    // It runs a command unasked in a read-only sandbox.
    nests: true,
    env: {
      INITIAL_AGENT_MODE: 'read-only',
      NO_BROWSER: '1',
      // The gateway's port is not known until the sandbox has started, so no file can hold it.
      CODEX_CONFIG: JSON.stringify({ model_providers: { gateway: { ...PROVIDER, base_url: `${GATEWAY_URL}/v1` } } }),
    },
    files: {
      '/etc/codex/managed_config.toml': toml(managed),
      [`${FOLDER}/config.toml`]: toml({ model_provider: 'gateway', ...Object.fromEntries(provider) }),
      [`${FOLDER}/rules/`]: '',
    },
    // It would not read the instructions of a workspace that it does not trust.
    links: { [`${FOLDER}/AGENTS.md`]: `${WORKSPACE_PATH}/AGENTS.md` },
  };
}

/** Runs Codex as a loop's client, through its ACP adapter. */
export function codex(options: PresetOptions = {}): Harness {
  return fromPreset(
    'codex',
    {
      name: 'codex',
      command: 'codex-acp',
      npmPackage: '@agentclientprotocol/codex-acp',
      provider: 'openai',
      // The adapter names each chat with this model.
      helperModels: ['gpt-5.6-luna'],
      hasSystem: false,
      inputOf,
      recipe,
    },
    options,
  );
}
