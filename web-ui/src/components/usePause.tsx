import { Pause, Play } from "lucide-react";
import { useState } from "react";

import { Button } from "./controls";

/** Whether a live list is held still for reading, and the button that holds it. */
export function usePause() {
  const [paused, setPaused] = useState(false);
  const button = (
    <Button icon={paused ? Play : Pause} onClick={() => setPaused(!paused)}>
      {paused ? "Follow" : "Pause"}
    </Button>
  );
  return [paused, button] as const;
}
