// The words and colours for verdicts and problems.

import { ago, count } from "./common.js";

export const VERDICTS = {
  better: ["Better", "good"],
  no_better: ["No better", ""],
  worse: ["Worse", "bad"],
  too_early: ["Too early", ""],
};

export const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

export function since({ since_event: event, since_time: time }, now) {
  return time === null ? `since event ${count(event)}` : `since event ${count(event)}, ${ago(now - time)}`;
}
