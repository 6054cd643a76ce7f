import { type ReactNode, useState } from "react";
import { Link, type PageDefinition } from "../kit/index.ts";

type Pages = readonly (readonly [name: string, page: PageDefinition])[];

/** A page's `order` puts it in the last section that starts at or below it. Pages before the first are always shown. */
const SECTIONS = { Work: 50, Assistant: 60, "Other nodes": 70, Evidence: 80 };

const sectionOf = ({ order = 0 }: PageDefinition): string | undefined =>
  Object.entries(SECTIONS).findLast(([, from]) => order >= from)?.[0];

/** A section is folded until it is used. On a phone, all but the first three pages are behind one button. */
export function Menu({ pages, current, children }: { pages: Pages; current: string; children: ReactNode }): ReactNode {
  const [unfolded, unfold] = useState(false);
  const listed = pages.filter(([, { order }]) => order).sort(([, a], [, b]) => (a.order ?? 0) - (b.order ?? 0));
  const within = (section?: string): Pages => listed.filter(([, page]) => sectionOf(page) === section);
  const links = (some: Pages): ReactNode =>
    some.map(([name, { title, badge: Count }]) => (
      <Link
        key={name}
        to={`/${name}`}
        aria-current={name === current ? "page" : undefined}
        onClickCapture={() => unfold(false)}
      >
        {title}
        {Count && <Count />}
      </Link>
    ));
  return (
    <nav aria-label="Pages" className={unfolded ? "unfolded" : undefined}>
      {links(within().slice(0, 3))}
      <button type="button" className="more" aria-expanded={unfolded} onClick={() => unfold(!unfolded)}>
        More
      </button>
      <div className="rest">
        {links(within().slice(3))}
        {Object.keys(SECTIONS).map((section) => (
          <details key={section} open={unfolded || within(section).some(([name]) => name === current)}>
            <summary>{section}</summary>
            {links(within(section))}
          </details>
        ))}
        {children}
      </div>
    </nav>
  );
}
