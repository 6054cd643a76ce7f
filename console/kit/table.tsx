import type { ReactNode } from "react";
import { Empty, shown } from "./layout.tsx";

interface TableProps<Item> {
  rows: readonly Item[];
  /** Each column's title and cell. Strings are shown as safe text. A title that starts with `_` is only for screen readers. */
  columns: Readonly<Record<string, (row: Item) => ReactNode>>;
  rowKey(row: Item, index: number): string | number;
  empty?: ReactNode;
  /** Makes each row a button. The first column should then hold nothing that can be clicked. */
  onSelect?(row: Item): void;
  selected?: string | number;
  /** Titles of the columns that a phone leaves out. */
  wideOnly?: readonly string[];
}

export function Table<Item>({
  rows,
  columns,
  rowKey,
  empty,
  onSelect,
  selected,
  wideOnly,
}: TableProps<Item>): ReactNode {
  if (rows.length === 0) return empty ?? <Empty title="Nothing here yet" />;
  const classOf = (title: string): string =>
    wideOnly?.includes(title) ? "wide-only" : title.startsWith("_") ? "end" : "";
  return (
    <div className="table">
      <table>
        <thead>
          <tr>
            {Object.keys(columns).map((title) => (
              <th key={title} scope="col" className={classOf(title)}>
                {title.startsWith("_") ? <span className="unseen">{title.slice(1)}</span> : title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={rowKey(row, index)} className={rowKey(row, index) === selected ? "selected" : undefined}>
              {Object.entries(columns).map(([title, cell], column) => (
                <td key={title} className={classOf(title)}>
                  {onSelect && column === 0 ? (
                    <button type="button" className="whole-row" onClick={() => onSelect(row)}>
                      {shown(cell(row))}
                    </button>
                  ) : (
                    shown(cell(row))
                  )}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
