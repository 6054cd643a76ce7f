export default {
  base: "/console/",
  logLevel: "error",
  // The content security policy allows no data: URLs.
  build: { outDir: "../dist/console", emptyOutDir: true, assetsInlineLimit: 0, reportCompressedSize: false },
};
