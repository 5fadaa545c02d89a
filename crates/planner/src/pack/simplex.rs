//! A revised simplex with a dense inverse, for a few hundred rows and columns that arrive as it goes.

const TOLERANCE: f64 = 1e-7;
/// Smaller pivots lose too much precision.
const LEAST_PIVOT: f64 = 1e-7;
/// How many improving columns one scan of them all keeps for the pivots that follow.
const SHORTLIST: usize = 24;

pub struct Column {
    pub cost: f64,
    /// Row and coefficient.
    pub entries: Vec<(usize, f64)>,
}

/// Minimises cost over non-negative amounts of columns that add up to the targets exactly.
pub struct Simplex {
    columns: Vec<Column>,
    /// The basis's inverse, one column after another.
    inverse: Vec<f64>,
    basis: Vec<usize>,
    amounts: Vec<f64>,
    duals: Vec<f64>,
    pub pivots: usize,
}

impl Simplex {
    /// Each row comes as its target and the cost of a unit column, which is that row's first basis.
    pub fn new(rows: &[(f64, f64)]) -> Self {
        let size = rows.len();
        let mut inverse = vec![0.0; size * size];
        inverse.iter_mut().step_by(size + 1).for_each(|diagonal| *diagonal = 1.0);
        let unit = |(row, &(_, cost)): (usize, &(f64, f64))| Column { cost, entries: vec![(row, 1.0)] };
        // Unequal nudges keep degenerate pivots from cycling.
        let nudged =
            |(row, &(target, _)): (usize, &(f64, f64))| target + 1e-7 * (1.0 + (row * 37 % 101) as f64 / 101.0);
        Self {
            columns: rows.iter().enumerate().map(unit).collect(),
            inverse,
            basis: (0..size).collect(),
            amounts: rows.iter().enumerate().map(nudged).collect(),
            duals: rows.iter().map(|&(_, cost)| cost).collect(),
            pivots: 0,
        }
    }

    /// Returns the column's index.
    pub fn add(&mut self, column: Column) -> usize {
        self.columns.push(column);
        self.columns.len() - 1
    }

    pub fn duals(&self) -> &[f64] {
        &self.duals
    }

    pub fn objective(&self) -> f64 {
        self.solution().map(|(column, amount)| self.columns[column].cost * amount).sum()
    }

    /// The basic columns and their amounts.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        self.basis.iter().copied().zip(self.amounts.iter().copied())
    }

    /// Pivots until no column improves the solution, or `limit` pivots have been made in all.
    pub fn optimize(&mut self, limit: usize) {
        let mut direction = vec![0.0; self.basis.len()];
        loop {
            let mut shortlist: Vec<(f64, usize)> =
                (0..self.columns.len()).map(|column| (self.gain(column), column)).filter(improves).collect();
            if shortlist.len() > SHORTLIST {
                shortlist.select_nth_unstable_by(SHORTLIST, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
                shortlist.truncate(SHORTLIST);
            }
            let before = self.pivots;
            while let Some(&(_, best)) = shortlist.iter().max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))) {
                if self.pivots >= limit {
                    return;
                }
                self.pivot(best, &mut direction);
                shortlist.retain_mut(|entry| {
                    entry.0 = self.gain(entry.1);
                    entry.1 != best && improves(entry)
                });
            }
            if self.pivots == before {
                return;
            }
        }
    }

    pub fn reduced_cost(&self, column: &Column) -> f64 {
        column.cost - column.entries.iter().map(|&(row, coefficient)| self.duals[row] * coefficient).sum::<f64>()
    }

    /// What the column would save for each unit of its own cost, so that large columns have no head start.
    fn gain(&self, column: usize) -> f64 {
        let column = &self.columns[column];
        -self.reduced_cost(column) / column.cost.max(1e-3)
    }

    fn pivot(&mut self, entering: usize, direction: &mut [f64]) {
        let size = self.basis.len();
        direction.fill(0.0);
        for &(row, coefficient) in &self.columns[entering].entries {
            add_scaled(direction, &self.inverse[row * size..][..size], coefficient);
        }
        let blocking = (0..size).filter(|&row| direction[row] > LEAST_PIVOT);
        let Some((step, leaving)) =
            blocking.map(|row| (self.amounts[row].max(0.0) / direction[row], row)).min_by(|a, b| a.0.total_cmp(&b.0))
        else {
            return;
        };
        let reduced_cost = self.reduced_cost(&self.columns[entering]);
        for (column, dual) in self.inverse.chunks_exact_mut(size).zip(&mut self.duals) {
            if column[leaving].abs() > 1e-14 {
                let factor = column[leaving] / direction[leaving];
                add_scaled(column, direction, -factor);
                column[leaving] = factor;
                *dual += reduced_cost * factor;
            }
        }
        add_scaled(&mut self.amounts, direction, -step);
        self.amounts[leaving] = step;
        self.basis[leaving] = entering;
        self.pivots += 1;
    }
}

fn improves(&(gain, _): &(f64, usize)) -> bool {
    gain > TOLERANCE
}

fn add_scaled(sum: &mut [f64], other: &[f64], factor: f64) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += factor * other);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_added_later_lowers_the_optimum() {
        let mut simplex = Simplex::new(&[(4.0, 10.0), (2.0, 10.0)]);
        simplex.add(Column { cost: 3.0, entries: vec![(0, 2.0)] });
        simplex.add(Column { cost: 2.0, entries: vec![(1, 1.0)] });
        simplex.optimize(100);
        assert!((simplex.objective() - 10.0).abs() < 1e-4);

        simplex.add(Column { cost: 3.0, entries: vec![(0, 1.0), (1, 1.0)] });
        simplex.optimize(100);
        assert!((simplex.objective() - 9.0).abs() < 1e-4);
        assert!(simplex.duals().iter().all(|dual| (dual - 1.5).abs() < 1e-9));
    }
}
