/** Polite fetching on the guarded client. Redirects are followed here, so each hop meets robots.txt and the rate. */
import { setTimeout as sleep } from "node:timers/promises";
import robotsParser from "robots-parser";
import type { GuardedClient, Reply } from "../../../platform/network/client.ts";
import { SideThread } from "../../../platform/side-thread.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { decode, type Readable } from "./readable.ts";
import { addressOf, sameSite } from "./urls.ts";

export interface Manners {
  /** The operator gave this origin, so it may be a private one. */
  readonly chosenOrigin?: string;
  /** Refuse a redirect that leaves this address's site. */
  readonly within?: string;
  readonly delayMs: number;
  readonly timeoutMs: number;
  readonly maxBytes: number;
  readonly signal: AbortSignal;
}

export interface Fetched {
  readonly url: string;
  readonly title: string;
  readonly author?: string;
  readonly text: string;
  readonly links: readonly string[];
}

interface Robots {
  isAllowed(url: string, agent: string): boolean | undefined;
  getCrawlDelay(agent: string): number | undefined;
  getSitemaps(): string[];
}

const AGENT = "AmbitLab";
const HEADERS = { "user-agent": AGENT, accept: "text/html, text/*;q=0.8, application/xml;q=0.5" };
const RETRY_AFTER_MS = [1000, 2000];
const PARSER_IDLE_MS = 10_000;
const ROBOTS_MS = 600_000;
const LONGEST_DELAY_MS = 60_000;
const MAX_REDIRECTS = 5;
const MAX_SITEMAPS = 5;
const MAX_LINKS = 2000;

const parseRobots = robotsParser as unknown as (url: string, text: string) => Robots;
const mayPass = (status: number): boolean => status >= 500 || status === 429 || status === 408;

export class Fetcher {
  readonly #client: GuardedClient;
  readonly #parser = new SideThread<string, Readable>("lab-page", PARSER_IDLE_MS);
  readonly #robots = new Map<string, { rules: Robots; until: number }>();
  readonly #nextAt = new Map<string, number>();

  constructor(client: GuardedClient) {
    this.#client = client;
  }

  close(): void {
    this.#parser.stop();
  }

  /** Throws the guarded client's errors, `robots_refused`, `off_site`, `http_STATUS`, `not_text` or `unreadable`. */
  async page(address: string, manners: Manners): Promise<Fetched> {
    const { url, headers, body } = await this.#follow(address, manners);
    const type = headers["content-type"] ?? "text/html";
    if (/^text\/(plain|markdown)/i.test(type)) return { url, title: "", text: decode(body, type), links: [] };
    if (!/^(text\/html|application\/xhtml)/i.test(type)) throw new AmbitError("not_text", "It is not a page of text.");
    const { base, links, ...page } = await this.#parser.ask(decode(body, type)).catch((cause: unknown) => {
      throw new AmbitError("unreadable", "The page could not be parsed.", { cause });
    });
    const from = (base && addressOf(base, url)) || url;
    return {
      ...page,
      url,
      links: [...new Set(links.flatMap((link) => addressOf(link, from) ?? []))].slice(0, MAX_LINKS),
    };
  }

  /** The pages that the site's sitemaps list. A sitemap that cannot be read lists none. */
  async sitemap(address: string, manners: Manners): Promise<string[]> {
    const named = (await this.#rules(address, manners)).getSitemaps();
    const maps = named.length > 0 ? [...named] : ["/sitemap.xml"];
    const pages: string[] = [];
    for (let read = 0; read < Math.min(maps.length, MAX_SITEMAPS); read++) {
      const map = addressOf(maps[read] ?? "", address);
      if (!map || !sameSite(map, address)) continue;
      const xml = await this.#follow(map, { ...manners, within: address }).then(
        ({ body }) => decode(body),
        () => "",
      );
      const list = xml.includes("<sitemapindex") ? maps : pages;
      for (const [, listed = ""] of xml.matchAll(/<loc>\s*(?:<!\[CDATA\[)?([^<\]\s]+)/g))
        list.push(listed.replaceAll("&amp;", "&"));
    }
    return pages.slice(0, MAX_LINKS).flatMap((page) => addressOf(page) ?? []);
  }

  async #follow(address: string, manners: Manners): Promise<Reply> {
    let url = address;
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      if (manners.within && !sameSite(url, manners.within))
        throw new AmbitError("off_site", "It leads to another site.");
      const rules = await this.#rules(url, manners);
      if (rules.isAllowed(url, AGENT) === false) throw new AmbitError("robots_refused", "robots.txt forbids it.");
      const asked = Math.min((rules.getCrawlDelay(AGENT) ?? 0) * 1000, LONGEST_DELAY_MS);
      const reply = await this.#get(url, { ...manners, delayMs: Math.max(manners.delayMs, asked) }, 0);
      const { status, headers } = reply;
      const next = status >= 300 && status < 400 && headers.location ? addressOf(headers.location, url) : undefined;
      if (!next && status >= 300) throw new AmbitError(`http_${status}`, `The site answered ${status}.`);
      if (!next) return reply;
      url = next;
    }
    throw new AmbitError("too_many_redirects", `There were over ${MAX_REDIRECTS} redirects.`);
  }

  /** RFC 9309 §2.3.1: a missing robots.txt allows everything, and one that cannot be reached allows nothing. */
  async #rules(url: string, manners: Manners): Promise<Robots> {
    const file = new URL("/robots.txt", url).href;
    for (const [each, { until }] of this.#robots) if (until < Date.now()) this.#robots.delete(each);
    const known = this.#robots.get(file);
    if (known) return known.rules;
    const { status, body } = await this.#get(file, manners, MAX_REDIRECTS);
    if (mayPass(status)) throw new AmbitError("robots_refused", `robots.txt answered ${status}.`);
    const rules = parseRobots(file, status < 300 ? decode(body) : "");
    this.#robots.set(file, { rules, until: Date.now() + ROBOTS_MS });
    return rules;
  }

  async #get(url: string, manners: Manners, redirects: number): Promise<Reply> {
    const { timeoutMs, maxBytes, signal, delayMs, chosenOrigin } = manners;
    const { origin } = new URL(url);
    const request = {
      headers: HEADERS,
      timeoutMs,
      maxBytes,
      signal,
      redirects,
      operatorChosen: origin === chosenOrigin,
    };
    for (let attempt = 0; ; attempt++) {
      const now = Date.now();
      for (const [each, at] of this.#nextAt) if (at < now) this.#nextAt.delete(each);
      const at = Math.max(now + (RETRY_AFTER_MS[attempt - 1] ?? 0), this.#nextAt.get(origin) ?? 0);
      this.#nextAt.set(origin, at + delayMs);
      // If it is cancelled meanwhile, the client says so.
      await sleep(at - now, null, { signal }).catch(() => {});
      const last = attempt === RETRY_AFTER_MS.length;
      const reply = await this.#client.request(url, request).catch((error: AmbitError) => {
        if (last || !["timeout", "unreachable"].includes(error.code)) throw error;
      });
      if (reply && (last || !mayPass(reply.status))) return reply;
    }
  }
}
