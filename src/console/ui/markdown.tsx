import { Lexer, type MarkedToken, type Token, type Tokens } from 'marked';
import type { ComponentChild, JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Content } from '../../messages/values.js';
import { Clipped } from './exact.js';
import { AttachmentView } from './attachment.js';

/** Parsing can take quadratic time on odd text, so what lies past this length is shown as plain text. */
const MARKDOWN_CHARACTERS = 20_000;

/** A link only if its address is for the web or for mail. */
export function Link({ href, children }: { href: string; children: ComponentChild }): JSX.Element {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return <>{children}</>;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function nodes(tokens: readonly Token[]): ComponentChild[] {
  return tokens.map((token) => node(token as MarkedToken));
}

function table({ header, rows }: Tokens.Table): JSX.Element {
  return (
    <table>
      <thead>
        <tr>
          {header.map(({ tokens, align }) => (
            <th style={{ textAlign: align }}>{nodes(tokens)}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {row.map(({ tokens, align }) => (
              <td style={{ textAlign: align }}>{nodes(tokens)}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Builds elements from tokens, never from HTML text. Whatever has no case here, raw HTML included, stays text. */
function node(token: MarkedToken): ComponentChild {
  switch (token.type) {
    case 'paragraph':
      return <p>{nodes(token.tokens)}</p>;
    case 'heading':
      return <p class="heading">{nodes(token.tokens)}</p>;
    case 'text':
      return token.tokens ? nodes(token.tokens) : token.text;
    case 'escape':
      return token.text;
    case 'strong':
    case 'em':
    case 'del':
    case 'blockquote': {
      const Tag = token.type;
      return <Tag>{nodes(token.tokens)}</Tag>;
    }
    case 'codespan':
      return <code>{token.text}</code>;
    case 'code':
      return <pre>{token.text}</pre>;
    case 'list': {
      const items = token.items.map(({ task, checked, tokens }) => (
        <li>
          {task && (checked ? '☑ ' : '☐ ')}
          {nodes(tokens)}
        </li>
      ));
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case 'table':
      return table(token);
    case 'link':
      return <Link href={token.href}>{nodes(token.tokens)}</Link>;
    case 'image':
      return <Link href={token.href}>{`[Image: ${token.text || token.href}]`}</Link>;
    case 'br':
      return <br />;
    case 'hr':
      return <hr />;
    case 'space':
      return null;
    default:
      return token.raw;
  }
}

function Parsed({ text }: { text: string }): JSX.Element {
  return useMemo(() => {
    try {
      const tokens = Lexer.lex(text, { gfm: true, breaks: true });
      // Rendering is recursive, so it must not meet thousands of nested quotes or lists.
      if (!isShallow(tokens)) return <div class="prose plain">{text}</div>;
      return <div class="prose">{nodes(tokens)}</div>;
    } catch {
      return <div class="prose plain">{text}</div>;
    }
  }, [text]);
}

function isShallow(value: unknown, levels = 64): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return levels > 0 && Object.values(value).every((inner) => isShallow(inner, levels - 1));
}

export function Markdown({ text }: { text: string }): JSX.Element {
  return (
    <Clipped text={text} limit={MARKDOWN_CHARACTERS}>
      {(shown) => <Parsed text={shown} />}
    </Clipped>
  );
}

/** The parts of a person's message, or a tool's attachments. Their text is not Markdown. */
export function Parts({ parts }: { parts: readonly Content[] }): JSX.Element {
  const shown = parts.map((part) => {
    if (part.type === 'text')
      return <Clipped text={part.text}>{(text) => <div class="prose plain">{text}</div>}</Clipped>;
    if (part.type === 'imageUrl') return <Link href={part.url}>{`[Image: ${part.url.slice(0, 200)}]`}</Link>;
    return part.type === 'attachment' && <AttachmentView part={part} />;
  });
  return <>{shown}</>;
}
