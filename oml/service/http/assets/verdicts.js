// The words and colours for verdicts and problems.

import { ago, count } from "./common.js";

const VERDICTS = {
  better: ["Better", "good"],
  no_better: ["No better", ""],
  worse: ["Worse", "bad"],
  too_early: ["Too early", ""],
  cannot_tell: ["Cannot tell", "warn"],
};

/** A verdict covers thousands of events, so under a problem it speaks of the past. */
export const verdictOf = ({ verdict, problems }, otherProblems = 0) =>
  verdict === "better" && problems.length + otherProblems > 0 ? ["Was better", "warn"] : VERDICTS[verdict];

export const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

export function sinceWhen({ since_event: event, since_time: time }, now) {
  return time === null ? `since event ${count(event)}` : `since event ${count(event)}, ${ago(now - time)}`;
}
