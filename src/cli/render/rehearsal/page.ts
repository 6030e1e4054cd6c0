import { html, raw } from 'hono/html';
import {
  isChanged,
  type Rehearsal,
  type RehearsedTurn,
  type TurnContent,
} from '../../../operations/rehearsal/report.js';
import { visible } from '../safe-text.js';
import {
  callTexts,
  estimateText,
  headline,
  kindRows,
  noteTexts,
  stoppedText,
  usageRows,
  verdictText,
} from './summary.js';

/** The `html` tag escapes every value that is not itself made by the tag. */
type Html = ReturnType<typeof html>;

const STYLE = `
  :root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
  body { max-width: 80rem; margin: 2rem auto; padding: 0 1rem; }
  h1 { font-size: 1.4rem; }
  h3 { font-size: 1rem; margin: 0.75rem 0 0; overflow-wrap: anywhere; }
  h4 { font-size: 0.85rem; margin: 0.5rem 0 0; }
  table { border-collapse: collapse; margin: 1rem 0; }
  th, td { padding: 0.15rem 1.5rem 0.15rem 0; text-align: left; }
  article { border-left: 4px solid #8886; margin: 1.5rem 0; padding: 0 1rem 0.5rem; }
  article.changed { border-color: #d33; }
  .sides { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)); }
  pre { background: #8882; margin: 0.25rem 0; overflow-wrap: anywhere; padding: 0.5rem; white-space: pre-wrap; }
`;

/** Hidden characters are shown as escapes, as they are in the terminal. */
function block(text: string): Html {
  return html`<pre>${text.split('\n').map(visible).join('\n')}</pre>`;
}

function side(title: string, said: TurnContent & { readonly problem?: string }): Html {
  const pieces = [said.text, ...callTexts(said).map((call) => `calls ${call}`)].filter((piece) => piece !== '');
  const problem = said.problem === undefined ? [] : [html`<h4>Problem</h4>`, block(said.problem)];
  return html`<div>
    <h4>${title}</h4>
    ${pieces.map(block)}${problem}
  </div>`;
}

function article({ session, offset, prompt, recorded, candidate, control }: RehearsedTurn): Html {
  return html`<article class="${isChanged(candidate.kind) ? 'changed' : 'kept'}">
    <h3>${visible(session)} at offset ${offset}: ${verdictText(candidate)}</h3>
    <h4>After</h4>
    ${block(prompt)}
    <div class="sides">
      ${side('Recorded', recorded)} ${side('New build', candidate)}
      ${control && side(`Control: ${verdictText(control)}`, control)}
    </div>
  </article>`;
}

function tableRow([name, ...cells]: readonly string[]): Html {
  return html`<tr>
    <th scope="row">${name}</th>
    ${cells.map((cell) => html`<td>${cell}</td>`)}
  </tr>`;
}

/** Makes one page that holds the whole report. It has no script, and its policy lets it load nothing. */
export async function reportPage(report: Rehearsal): Promise<string> {
  const remarks = [
    stoppedText(report) ?? [],
    `${estimateText(report.estimate)} The seed is ${report.seed}.`,
    noteTexts(report),
  ];
  const page = await html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'" />
        <title>Rehearsal</title>
        ${raw(`<style>${STYLE}</style>`)}
      </head>
      <body>
        <main>
          <h1>${headline(report)}</h1>
          <table>
            ${usageRows(report).map(tableRow)}
          </table>
          <table>
            <tr>
              <th>Turns</th>
              <th>New build</th>
              <th>Control</th>
            </tr>
            ${kindRows(report).map(tableRow)}
          </table>
          ${remarks.flat().map((remark) => html`<p>${visible(remark)}</p>`)}
          <h2>Every turn, the worst first</h2>
          ${report.turns.map(article)}
        </main>
      </body>
    </html>`;
  return page.toString();
}
