/** CodeMirror is half of all the code, so it is fetched when an editor is first shown. */

import { lazy } from "react";

export const SqlEditor = lazy(() => import("./SqlEditor"));
export const YamlEditor = lazy(() => import("./YamlEditor"));
