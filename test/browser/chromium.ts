import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';

function findChromium() {
  const found = process.env.PATH.split(delimiter)
    .map((directory) => join(directory, 'chromium'))
    .find(existsSync);
  if (!found) throw new Error('these tests need chromium on the PATH: on Debian, apt install chromium');
  return found;
}

/** Returns a function that opens a file. The test fails if that page reports an error or asks for anything else. */
export function useChromium() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] });
  });
  afterAll(() => browser?.close());
  return async (file, options = {}) => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
    const [url, troubles] = [pathToFileURL(file).href, []];
    page.on('pageerror', (error) => troubles.push(error.message));
    page.on('console', (message) => troubles.push(message.text()));
    page.on('request', (request) => request.url() === url || troubles.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(troubles).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}
