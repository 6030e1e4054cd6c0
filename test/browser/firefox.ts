import { createRequire } from 'node:module';
import type { Browser, BrowserType } from 'playwright-core';
import which from 'which';

/** Starts an ordinary Firefox, and drives it by WebDriver BiDi. */
export async function launchFirefox(): Promise<Browser> {
  const executablePath = await which(process.env.FIREFOX_PATH || 'firefox-esr', { nothrow: true });
  if (!executablePath) throw new Error('Firefox was not found. Install firefox-esr, or set FIREFOX_PATH.');
  // This is an older Playwright. Ours opens each page with `emulation.setMediaFeaturesOverride`, which Firefox 153 lacks.
  const { firefox } = createRequire(import.meta.url)('playwright-for-firefox') as { firefox: BrowserType };
  return firefox.launch({
    channel: 'moz-firefox',
    executablePath,
    // These keep it from asking Mozilla's servers for settings.
    env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: '1' },
    firefoxUserPrefs: {
      'services.settings.server': 'data:,',
      'network.captive-portal-service.enabled': false,
      'network.connectivity-service.enabled': false,
    },
  });
}
