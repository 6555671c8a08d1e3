import offmain from "offmain/vite";
import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  plugins: [offmain({ sourceDirectory: "python" })],
});
