import { defineConfig } from "vite";

export default defineConfig({
  // Relative URLs, so that a proxy may mount the server under any prefix.
  base: "./",
  build: {
    reportCompressedSize: false,
    chunkSizeWarningLimit: 700,
    rolldownOptions: {
      onLog(level, log, report) {
        // Libraries mark modules with "use client", which means nothing without server components.
        if (log.code !== "MODULE_LEVEL_DIRECTIVE") report(level, log);
      },
    },
  },
  server: {
    proxy: {
      "/api": {
        target: process.env.WASMILL_SERVER ?? "http://127.0.0.1:4040",
        // The server compares Origin with Host, so both must stay the browser's.
        changeOrigin: false,
      },
    },
  },
});
