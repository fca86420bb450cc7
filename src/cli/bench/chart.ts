// All the charts of `zk-baton bench` and of the published benchmarks: SVGs on a card of their own, to read on any page.
import type { Bucket } from './statistics.js';
import { formatMs, formatNumber } from './timing.js';

/** For light and for dark pages. They stay apart for colour-blind readers, and each series is named too. */
const COLOURS = {
  blue: ['#0062b1', '#58a6ff'],
  orange: ['#b84a00', '#f0883e'],
  green: ['#007a5a', '#3fc9a0'],
  purple: ['#a23b7d', '#e58fc4'],
  yellow: ['#7d6400', '#e3c341'],
  grey: ['#59636e', '#9aa4af'],
};
export type Colour = keyof typeof COLOURS;

export interface Distribution {
  label: string;
  colour: Colour;
  medianMs: number;
  buckets: Bucket[];
}

export interface Line {
  label: string;
  colour: Colour;
  isDashed?: boolean;
  /** By rising depth. */
  points: { waiters: number; ms: number }[];
}

const [WIDTH, HEIGHT] = [900, 460];
const [LEFT, BOTTOM] = [76, 400];
const LINE_HEIGHT = 18;
const STEPS_MS = [-4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) =>
  [1, 2, 5].map((digit) => Number(`${digit}e${power}`)),
);

/** How the samples of each series spread over time. Their buckets should have the same edges. */
export function distributionChart(subtitle: string, series: Distribution[]): string {
  const [right, top] = [WIDTH - 32, 92 + LINE_HEIGHT * Math.ceil(series.length / 2)];
  const ticks = ticksAround(
    series.flatMap(({ medianMs, buckets }) => [medianMs, ...buckets.flatMap(({ fromMs, toMs }) => [fromMs, toMs])]),
  );
  const x = logScale(ticks, LEFT, right);
  const sharesOf = (buckets: Bucket[]): number[] => {
    const total = buckets.reduce((sum, { count }) => sum + count, 0);
    return buckets.map(({ count }) => (100 * count) / Math.max(1, total));
  };
  const topPercent = 4 * Math.ceil(Math.max(1, ...series.flatMap(({ buckets }) => sharesOf(buckets))) / 4);
  const y = (percent: number): number => Math.round(BOTTOM - (percent / topPercent) * (BOTTOM - top));

  const grid = [
    ...ticks.map((ms, index) => column(x(ms), top, ticks.length <= 12 || index % 3 === 0 ? formatMs(ms) : '')),
    ...[0, 1, 2, 3, 4]
      .map((quarter) => (topPercent * quarter) / 4)
      .map((percent) => row(y(percent), right, `${percent}%`)),
  ];
  const shapes = series.map(({ label, colour, medianMs, buckets }, index) => {
    const shares = sharesOf(buckets);
    const outline = buckets.map(({ toMs }, at) => `V${y(shares[at] as number)}H${x(toMs)}`).join('');
    const [keyX, keyY] = [24 + 430 * (index % 2), 68 + LINE_HEIGHT * (index >> 1)];
    return `<g class="${colour}" fill="currentColor">
<path d="M${x(buckets[0]?.fromMs ?? medianMs)} ${BOTTOM}${outline}V${BOTTOM}" fill-opacity="0.25" stroke="currentColor" stroke-width="1.5"/>
<path d="M${x(medianMs)} ${top - 6}V${BOTTOM}" stroke="currentColor" stroke-dasharray="4 3"/>
<rect x="${keyX}" y="${keyY}" width="12" height="12"/>
<text x="${keyX + 18}" y="${keyY + 11}">${escapeXml(label)}</text>
</g>`;
  });
  return card(
    'Lock handoffs beside the floor (further left is better)',
    `${subtitle}. The dashed lines are the medians.`,
    [axisTitle(right, 'Share of the samples by their time, on a logarithmic axis'), ...grid, ...shapes],
  );
}

/** The median handoff at each depth of the queue. */
export function depthChart(subtitle: string, lines: Line[]): string {
  const [right, top] = [600, 76];
  const all = lines.flatMap(({ points }) => points);
  const depths = [...new Set(all.map(({ waiters }) => waiters))].sort((a, b) => a - b);
  if (depths.length < 2) throw new Error('the chart needs handoffs at two depths or more');
  const ticks = ticksAround(all.map(({ ms }) => ms));
  const [x, y] = [logScale(depths, LEFT + 16, right - 16), logScale(ticks, BOTTOM, top)];

  const ends = lines
    .flatMap((line) => line.points.slice(-1).map((last) => ({ ...line, last })))
    .sort((a, b) => b.last.ms - a.last.ms);
  let labelY = 0;
  const shapes = ends.map(({ label, colour, isDashed, points, last }, index) => {
    // Below the label above, and with room for those that follow.
    const lowest = BOTTOM + 4 - LINE_HEIGHT * (ends.length - 1 - index);
    labelY = Math.max(Math.min(y(last.ms) + 4, lowest), labelY + LINE_HEIGHT);
    const where = last.waiters === depths.at(-1) ? '' : ` at ${formatNumber(last.waiters)}`;
    return `<g class="${colour}" fill="currentColor">
<polyline points="${points.map(({ waiters, ms }) => `${x(waiters)},${y(ms)}`).join(' ')}" fill="none" stroke="currentColor" stroke-width="2.5"${isDashed ? ' stroke-dasharray="3 4"' : ''}/>
${points.map(({ waiters, ms }) => `<circle cx="${x(waiters)}" cy="${y(ms)}" r="3.5"/>`).join('')}
<path d="M${x(last.waiters) + 6} ${y(last.ms)}L${right + 4} ${labelY - 4}" stroke="currentColor" stroke-dasharray="1 3" opacity="0.5"/>
<text x="${right + 8}" y="${labelY}">${escapeXml(label)}: ${formatMs(last.ms)}${where}</text>
</g>`;
  });
  return card('Median lock handoff against queue depth (lower is better)', `${subtitle}. Both axes are logarithmic.`, [
    axisTitle(right, 'Waiters in the queue'),
    ...ticks.map((ms) => row(y(ms), right, formatMs(ms))),
    ...depths.map((depth) => column(x(depth), top, depth.toLocaleString('en-US'))),
    ...shapes,
  ]);
}

function card(title: string, subtitle: string, parts: string[]): string {
  const colours = (theme: 0 | 1): string =>
    Object.entries(COLOURS)
      .map(([name, pair]) => `.${name}{color:${pair[theme]}}`)
      .join('');
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" width="${WIDTH}" height="${HEIGHT}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13">
<title>${title}</title>
<style>
.card{fill:#fff;stroke:#d1d9e0}.grid{stroke:#e3e8ed}.ink{fill:#1f2328}.quiet{fill:#59636e}${colours(0)}
@media (prefers-color-scheme:dark){.card{fill:#0d1117;stroke:#3d444d}.grid{stroke:#262c36}.ink{fill:#f0f6fc}.quiet{fill:#9aa4af}${colours(1)}}
</style>
<rect class="card" x="0.5" y="0.5" width="${WIDTH - 1}" height="${HEIGHT - 1}" rx="8"/>
<text class="ink" x="24" y="32" font-size="17" font-weight="bold">${title}</text>
<text class="quiet" x="24" y="53">${escapeXml(subtitle)}</text>
${parts.join('\n')}
</svg>
`;
}

function row(y: number, right: number, label: string): string {
  return `<path class="grid" d="M${LEFT} ${y}H${right}"/><text class="quiet" x="${LEFT - 8}" y="${y + 4}" text-anchor="end">${label}</text>`;
}

function column(x: number, top: number, label: string): string {
  return `<path class="grid" d="M${x} ${top}V${BOTTOM}"/><text class="quiet" x="${x}" y="${BOTTOM + 20}" text-anchor="middle">${label}</text>`;
}

function axisTitle(right: number, text: string): string {
  return `<text class="ink" x="${(LEFT + right) / 2}" y="${BOTTOM + 44}" text-anchor="middle">${text}</text>`;
}

function escapeXml(text: string): string {
  return text.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** The run of 1, 2, 5, 10 ... that just encloses the times, and has two steps at least. */
function ticksAround(times: number[]): number[] {
  const [least, most] = [Math.min(...times), Math.max(...times)];
  const first = Math.min(
    STEPS_MS.length - 2,
    Math.max(
      0,
      STEPS_MS.findLastIndex((step) => step <= least),
    ),
  );
  return STEPS_MS.filter(
    (_, index) => index >= first && (index <= first + 1 || (STEPS_MS[index - 1] as number) < most),
  );
}

/** What lies outside the rising `domain` goes to its edge. */
function logScale(domain: number[], from: number, to: number): (value: number) => number {
  const [low, high] = [domain[0] as number, domain.at(-1) as number];
  return (value) => {
    const place = Math.log(Math.min(high, Math.max(low, value)) / low) / Math.log(high / low);
    return Math.round(from + place * (to - from));
  };
}
