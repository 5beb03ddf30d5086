// What a platform's times have been held against: its tone, and a sentence for it.

const EVIDENCE = {
  "measured": ["good", "This board was measured, on networks that its values were not fitted to."],
  "reference system": ["good", "The timing was held against Arm's own model of it."],
  "fitted only": ["warn", "This board was measured only on the networks that it was fitted to."],
  "other settings": ["warn", "This board was measured with other clocks, memories or placement."],
  "unmeasured": ["warn", "This board was never measured, so the range is a judgement."],
};

const sureness = (evidence) => p(badge(EVIDENCE[evidence][0], `${capitalised(evidence)}.`), ` ${EVIDENCE[evidence][1]}`);
const rangeText = ([low, high]) => `${milliseconds(low)} to ${ms(high)}`;
