// The words and colours for verdicts and problems.

import { ago, count } from "./common.js";

const VERDICTS = {
  better: ["Better", "good"],
  no_better: ["No better", ""],
  worse: ["Worse", "bad"],
  too_early: ["Too early", ""],
  cannot_tell: ["Cannot tell", "warn"],
};

export const hasProblem = (service) => Object.keys(service.problems).length > 0;

/** A verdict covers thousands of events, so under a problem it speaks of the past. */
export const verdictOf = ({ verdict, problems }, service) =>
  verdict === "better" && (problems.length || hasProblem(service)) ? ["Was better", "warn"] : VERDICTS[verdict];

export const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

export function sinceWhen({ since_event: event, since_time: time }, now) {
  return time === null ? `since event ${count(event)}` : `since event ${count(event)}, ${ago(now - time)}`;
}
