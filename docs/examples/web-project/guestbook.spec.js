import { expect, test } from "@playwright/test";

test.use({ launchOptions: { executablePath: process.env.CHROMIUM } });

test("a guest can sign", async ({ page }) => {
  await page.goto("http://localhost:5173/");
  await page.getByLabel("Name").fill("Playwright");
  await page.getByRole("button", { name: "Sign" }).click();
  await expect(page.getByRole("listitem").last()).toHaveText("Playwright");
});
