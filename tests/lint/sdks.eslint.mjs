import typescript from "typescript-eslint";

export default [
  ...typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      // The component's bindings take a plain record that is thrown as an export's error.
      "@typescript-eslint/only-throw-error": "off",
      // An import in a declaration file would stop it from declaring globals.
      "@typescript-eslint/consistent-type-imports": ["error", { disallowTypeAnnotations: false }],
    },
  },
];
