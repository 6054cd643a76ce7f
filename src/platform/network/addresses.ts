/** Which addresses an outbound request may reach. Nothing here touches the network. */
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

type Address = ipaddr.IPv4 | ipaddr.IPv6;

/** One entry of the operator's list: a host name or a range of addresses, on one port or on all. */
export interface Allowance {
  readonly name?: string;
  readonly range?: readonly [Address, number];
  readonly port?: number;
}

export interface Destination {
  /** As the URL has it: a name, or an address without brackets. */
  readonly host: string;
  /** What the host resolved to. */
  readonly address: string;
  readonly port: number;
}

const ENTRY = /^(?:\[(?<bracketed>[^\]]+)\]|(?<bare>[^:[\]]+))(?::(?<port>\d{1,5}))?$/;
const HOST_NAME = /^(?=.*[a-z])[a-z\d_-]+(\.[a-z\d_-]+)*$/;
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");
const NAT64 = ipaddr.parseCIDR("64:ff9b::/96");

const plainName = (host: string): string => host.toLowerCase().replace(/\.$/, "");

function rangeOf(text: string): Allowance["range"] {
  const [address = "", bits] = text.split("/");
  if (!isIP(address)) return undefined;
  if (bits !== undefined) return ipaddr.isValidCIDR(text) ? ipaddr.parseCIDR(text) : undefined;
  const parsed = ipaddr.process(address);
  return [parsed, parsed.kind() === "ipv4" ? 32 : 128];
}

/** Reads `wiki.corp`, `wiki.corp:8080`, `10.0.0.7`, `10.0.0.0/8`, `fd00::/8` or `[::1]:8797`. Anything else is undefined. */
export function parseAllowance(text: string): Allowance | undefined {
  const { bracketed, bare, port: digits } = ENTRY.exec(text)?.groups ?? {};
  const host = plainName(bracketed ?? bare ?? text);
  const port = digits === undefined ? undefined : Number(digits);
  if (port === 0 || (port ?? 0) > 65535) return undefined;
  const range = rangeOf(host);
  if (range) return { range, port };
  return HOST_NAME.test(host) ? { name: host, port } : undefined;
}

/** An IPv6 address that only carries an IPv4 one is judged as the address that it carries. */
function judged(text: string): Address {
  const address = ipaddr.process(text);
  const translated = address.kind() === "ipv6" && address.match(NAT64);
  return translated ? ipaddr.fromByteArray(address.toByteArray().slice(12)) : address;
}

/** Only global unicast is public, so a range that is set aside later is refused rather than missed. */
function isPublic(address: Address): boolean {
  return address.range() === "unicast" && (address.kind() === "ipv4" || address.match(GLOBAL_IPV6));
}

/** Whether the destination is public, or on the operator's list. */
export function mayConnect({ host, address, port }: Destination, allowed: readonly Allowance[]): boolean {
  if (!isIP(address)) return false;
  const parsed = judged(address);
  const covers = ({ name, range }: Allowance): boolean =>
    range ? range[0].kind() === parsed.kind() && parsed.match(range[0], range[1]) : name === plainName(host);
  return isPublic(parsed) || allowed.some((entry) => (entry.port ?? port) === port && covers(entry));
}
