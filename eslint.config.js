import { builtinModules } from 'node:module';
import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import { defineConfig, globalIgnores } from 'eslint/config';
import tseslint from 'typescript-eslint';

const PURE = ['src/context', 'src/session', 'src/messages'];
const CLIENT = ['src/client', 'src/operations'];
const SERVICES = [
  'src/definition',
  'src/store',
  'src/files',
  'src/providers',
  'src/mcp',
  'src/server',
  'src/workspace',
];
const TEMPORAL_CODE = ['activities', 'workflows'];
const LIBRARY = ['src/index.ts', ...CLIENT, 'src/worker', ...TEMPORAL_CODE, ...SERVICES, ...PURE];

/** What each part may import besides itself. */
const MAY_IMPORT = {
  'src/cli': ['src/http', ...LIBRARY],
  'src/console': ['src/browser', 'src/http', ...CLIENT, ...PURE],
  'src/react': ['src/browser'],
  'src/browser': ['src/http', ...CLIENT, ...PURE],
  'src/http': [...CLIENT, 'src/files', ...PURE],
  'src/testing': LIBRARY,
  'src/index.ts': [...CLIENT, 'src/definition', 'src/files', ...PURE],
  'src/worker': ['src/operations', ...TEMPORAL_CODE, ...SERVICES, ...PURE],
  'src/client': ['src/operations', ...SERVICES, ...PURE],
  'src/operations': ['src/client', ...SERVICES, ...PURE],
  activities: [...SERVICES, ...PURE],
  workflows: ['activities', ...PURE],
  'src/toolkit': ['src/definition', 'src/store', 'src/files', ...PURE],
  'src/acp': ['src/definition', 'src/providers', 'src/workspace', ...PURE],
  'src/mcp': ['src/definition', ...PURE],
  'src/workspace': ['src/definition', 'src/files', ...PURE],
  'src/definition': PURE,
  'src/store': ['src/files', ...PURE],
  'src/files': PURE,
  'src/providers': PURE,
  'src/server': ['src/files', ...PURE],
  'src/context': ['src/session', 'src/messages'],
  'src/session': ['src/messages'],
  'src/messages': [],
};

const zones = Object.entries(MAY_IMPORT).map(([part, allowed]) => ({
  target: part,
  from: [...Object.keys(MAY_IMPORT), 'test', 'examples', 'bench'].filter((to) => to !== part && !allowed.includes(to)),
  message: `${part} may import only: ${[part, ...allowed].join(', ')}.`,
}));

const NO_NODE = {
  regex: `^(node:.*|${builtinModules.join('|')})$`,
  message: 'This code runs in the workflow sandbox.',
};

function forbidImports(files, ...patterns) {
  return { files, rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] } };
}

export default defineConfig(
  globalIgnores(['**/dist/', 'coverage/', '**/.longloop/', '**/.next/', '**/next-env.d.ts']),
  { linterOptions: { reportUnusedDisableDirectives: 'error' } },
  js.configs.recommended,
  {
    files: ['**/*.{ts,tsx}'],
    extends: [tseslint.configs.strict],
    rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }] },
  },
  {
    files: ['**/*.{js,mjs,cjs}'],
    languageOptions: { globals: { console: 'readonly', process: 'readonly', URL: 'readonly' } },
  },
  {
    files: ['test/**/*.ts'],
    rules: { '@typescript-eslint/no-explicit-any': 'off', '@typescript-eslint/no-non-null-assertion': 'off' },
  },
  {
    files: ['{src,workflows,activities,examples,bench}/**/*.{ts,tsx}'],
    rules: { '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }] },
  },
  {
    files: ['{src,workflows,activities,examples,bench}/**/*.{ts,tsx}'],
    // Packages of their own, whose dependencies, and so their types, may not be installed.
    ignores: ['bench/peer/**', 'examples/nextjs/**'],
    extends: [tseslint.configs.strictTypeCheckedOnly],
    languageOptions: { parserOptions: { project: 'tsconfig.lint.json', tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': [
        'error',
        { allowNumber: true, allowAny: false, allowBoolean: false, allowNullish: false, allowRegExp: false },
      ],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['src/console/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { project: 'src/console/tsconfig.json' } },
  },
  {
    files: ['{src,workflows,activities}/**/*.{ts,tsx}'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts', '.tsx'],
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts', '.tsx', '.js'] } })],
    },
    rules: {
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones }],
    },
  },
  forbidImports(['src/{context,session,messages}/**/*.ts'], NO_NODE, {
    group: ['@temporalio/*'],
    message: 'The rules of a session are tested without Temporal.',
  }),
  forbidImports(['workflows/**/*.ts'], NO_NODE, {
    regex: '^(\\.\\./)+activities/',
    allowTypeImports: true,
    message: 'Activities run outside the sandbox: use `import type`.',
  }),
  forbidImports(['src/{client,operations,store,files,definition,http}/**/*.ts', 'src/index.ts'], {
    group: ['@temporalio/worker', '@temporalio/testing'],
    message: "Importing 'longloop' must load no native module.",
  }),
);
